"""The README in every bundle, which specifies its format. `verify` compares it byte for byte, so a change needs
a new CONTROLS_VERSION.

It is a module because the one-file client contains only modules.
"""

README = """\
# An infraledger evidence bundle

Start with `cover.txt`. `HOW-TO-VERIFY.txt` says where to get the verifier, and gives its hash and the command to paste.
In full, with no server:

    python3 infraledger.pyz verify BUNDLE.zip --key KEY --checkpoint KEPT

`KEY` is the log's verifier key. Compare it with a copy that did not come in this bundle. `KEPT` is a checkpoint
or a receipt that was kept, earlier, out of reach of whoever runs the ledger. Without one, somebody who holds the
signing key could have signed another history. Read the period and the scope that it prints: it proves nothing beyond
them, and nothing about what the ledger was never told.

The rest of this page specifies formats 1 and 2, so that you can write a verifier of your own.

## Files

| File | Holds |
|---|---|
| `cover.txt` | Parameters, counts, checkpoint, file hashes, and what the ledger cannot know |
| `reports/*.csv` | The reports: RFC 4180, UTF-8 with a byte-order mark, times in UTC |
| `population-ids.txt` | The ids of the population's changes, without blocked attempts, for drawing the sample again |
| `evidence/*.txt` | A sheet for each sampled change, numbered by its rank |
| `control-mapping.txt` | Which reports are evidence for which controls |
| `glossary.txt` | What the reports' words mean |
| `verifier.json` | For `HOW-TO-VERIFY.txt`: the `ledger`'s address, the verifier's `sha256` and the `key` |
| `parameters.json` | `since`, `until` (exclusive), `query`, `sample_size`, `seed` and `whole_history` |
| `log/checkpoint` | The signed checkpoint |
| `log/envelopes.jsonl` | Every envelope under it, in order, each followed by a line feed |
| `log/envelope-checksums.txt` | The first 4 bytes of each leaf hash, in hex. They only locate an edit |
| `log/bodies.jsonl` | `{"index", "salt", "body"}` for each body that is needed, by rising index |
| `log/window.json` | Only in format 2: `{"extended_to": [index]}`. See section 4 |
| `log/keys.json` | `{"changes": [{"handover"}]}`: a note for each change of the signing key |
| `manifest` | A signed note that lists every other file |

In a CSV file, a cell that a spreadsheet would run as a formula has an apostrophe before it, and NUL and lone
surrogates are U+FFFD. An empty cell means "not recorded". The bodies hold every text exactly.

## 1. Signatures

A key reads `NAME+ID+BASE64`. The base64 is the byte 1 and then an Ed25519 public key. The id is the hex of the first 4
bytes of SHA-256(name, line feed, those 33 bytes).

A signed note (https://c2sp.org/signed-note) is lines of UTF-8 text, an empty line, and signature lines: an em dash, a
space, the key's name, a space, and the base64 of the key's 4-byte id and its signature. What is signed is the text
with its last line feed.

A checkpoint's text (https://c2sp.org/tlog-checkpoint) is the log's name, which is the key's; the number of entries; and
the root in base64.

A handover's text is `infraledger key handover v1`, the three lines of the last checkpoint under the old key, the old
key, and the new key. Both keys sign it. The handovers must form one chain that includes your key and begins with the
`key` in entry 0's record. A tree is signed by the old key of the first handover whose size is not below the tree's,
or else by the newest key. Each handover under the checkpoint is the `handover` of the `key` entry whose index is its
size, and has the root of the entries before that one.

The manifest's text is `infraledger bundle v1` or `v2`, then `controls VERSION`, then `SHA256 SIZE NAME` for each file.
It is signed by the checkpoint's key or a later one. The zip must hold each of those files once, the manifest, and no
more.

## 2. The tree

Line N of `log/envelopes.jsonl`, from 0, is a JSON object whose `index` is N. Hash the bytes as they stand, without the
line feed, as RFC 6962 does:

    leaf = SHA-256(0x00, envelope)
    node = SHA-256(0x01, left, right)    where left is over the largest power of two below the number of leaves

The number of lines and the root must be the checkpoint's. For a checkpoint that you kept, the root of that many
first lines must be its root. A receipt (https://c2sp.org/tlog-proof) ends with a checkpoint.

An envelope has `v` (1), `index`, `kind`, `received_at`, `occurred_at`, `sender`, `source` and `body_hash`, and may have
`stack`, `environment`, `phase` and `subject`. `subject` is the id of the run, or other thing, that it is about.

## 3. Bodies

For each line of `log/bodies.jsonl`, the hex SHA-256 of the 16 bytes of `salt` and then the ASCII string `body` must be
that envelope's `body_hash`. A body is JSON: `record` is what was sent, and `context` is who sent it.

A `redaction` entry's record has `replacements`, each an `index` below its own and a `body`. That body stands in for
the entry's own, which is gone. Read redactions newest first: the first to name an entry stands, and a redaction can
itself be replaced. A replacement may have a `subject`, which is then the entry's.

## 4. Which bodies must be there

Compare names in lower case, with NUL and lone surrogates as U+FFFD. A target is a stack and an environment. It is **in
scope** if it meets each `env:` and `stack:` term of the query. Terms are parted by spaces, a comma means or, `-` before
a term negates it, double quotes hold spaces and commas, and `*` matches any text.

A target in scope is **active** if it has a `run` envelope with `occurred_at` before `until`, and one with `received_at`
at or after `since`. So a record that came late is found by the time that it states. A target is **drawn on** if it is
active, or is an active target's stack in an environment that any `rules` entry gives that target as `promote_from`.

In a `rules` record, a target's table is the one of `environments` whose `name` is its environment, or else the first
whose `name` or `also` matches it. `promote_from` is in its `requirements`, unless one of its `stacks` has a `glob` that
matches the stack and has `promote_from` in its `overrides`. The last of those then gives it.

A body must be there, or be replaced by a redaction, if its envelope:

1. lacks a stack or an environment, or is not a `run` and has `*` in either;
2. is an `approval` or a `break-glass-step`;
3. is not a `run`, and its target is in scope or drawn on;
4. is a `run` of a target that is drawn on, and its `occurred_at` is before six hours after `until`, or equals its
   `received_at`, or its `phase` is `plan`; or
5. is a `run` with the same `subject` as one that rule 4 takes.

If an `is:` term of the query matches `rolled-back`, `cause` or `failure`, every body must be there.

Otherwise, and unless `whole_history` is true, format 2 limits those rules to a window for the kinds `run`, `gate`,
`attachment`, `values`, `approval`, `forge-pull-request`, `forge-deployment`, `outside-call` and `symptom`, and for
`expected-targets` with a `phase`. A **series**
is the entries with exactly the same `kind`, `phase`, `stack` and `environment`. An entry is **earlier** if its
`received_at` is over 90 days before `since`, and **later** if both its times are 90 days or more after `until`. Of
those kinds, the window holds:

1. each entry that is neither earlier nor later;
2. the last 12 earlier entries of each series;
3. for each earlier entry in `extended_to`, the earlier entries of its series from it on, and for each later one, the
   later entries of its series up to it; and
4. each entry with the `subject` of one of those.

The ledger lists in `extended_to` the distant entries that the controls read, so that the reports are those of the whole
history. That list is the one thing that a verifier cannot derive. `whole_history` needs no such list.

## 5. The reports

The `run` entries of one subject are one run: a start, an ending, or several of each. Its record is the ending with the
latest `finished_at`, except that an apply that ran is never replaced by one that was `blocked`, and what it lacks is
taken from the start. It **began** at `started_at`, else at `finished_at`, else when it first arrived; but no later than
that arrival, and no earlier than its gate if that allowed it. Its gate is the last `gate` entry before its record that
has its subject, or else the last with its target and plan hash that came before it ended. Where its entries' contexts
have `sent_at`, the smallest `received_at` less `sent_at` is first added to its times, unless that is within 3 seconds.

The population is each run that began in the period and matches the query, if its phase is `apply`, or it is a `state`
operation that the controls judge. Its changes are those whose status is not `blocked`. The sample is
the `sample_size` changes with the lowest SHA-256 of the seed, a colon and the subject.

Verdicts and the other reports follow from the needed bodies by the controls, which infraledger's manual describes in
docs/controls.md and docs/audit.md. `infraledger verify` derives every file outside `log/` again and compares the bytes,
if its own version of the controls is the manifest's. Under another version it checks all the rest, and says that the
reports were not compared.
"""
