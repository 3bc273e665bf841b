from tests.support.records import change


def test_a_rollout_is_one_suspect_led_by_its_riskiest_apply(team, viewer):
    team.merge(7), team.merge(8)
    risky = team.apply(stack="orders", changes=[change("a.db", "replace")])
    routine = [team.apply(stack=stack) for stack in ("app", "dns")]
    other, undone = team.apply(8), team.apply(stack="dns", rollback_of=routine[1]["id"])
    at = team.tick()

    suspects = team.reader.get("/investigation", at=at).json()["suspects"]
    assert [suspect["run"] for suspect in suspects] == [risky["id"], undone["id"], other["id"]]
    assert [apply["stack"] for apply in suspects[0]["other_applies"]] == ["dns", "app"]
    assert suspects[0]["rollout"] == team.rollout()["id"]
    shown = viewer.open("/investigate", at=at)
    assert "The likeliest of this rollout's 3 applies in the window, on 3 stacks" in shown.part("suspects")
    assert all(shown.html.count(f"/runs/{apply['id']}") > 1 for apply in routine)  # in the list, and on the timeline
