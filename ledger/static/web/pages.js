// Conveniences only: every page works without this file.

// [data-copy] gets a button that copies the code inside it.
for (const holder of document.querySelectorAll("[data-copy]")) {
  const button = document.createElement("button");
  const show = (icon, label) => {
    button.className = `copy icon-${icon}`;
    button.title = button.ariaLabel = label;
  };
  button.type = "button";
  show("copy", "Copy");
  button.addEventListener("click", async () => {
    const code = holder.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent);
      show("check", "Copied");
      setTimeout(() => show("copy", "Copy"), 1500);
    } catch {
      getSelection().selectAllChildren(code); // browsers withhold the clipboard from plain HTTP
    }
  });
  holder.append(button);
}

// [data-count-from] gets its number once the page has loaded, and stays empty for zero or after an error.
for (const badge of document.querySelectorAll("[data-count-from]")) {
  fetch(badge.dataset.countFrom, { redirect: "manual" })
    .then((response) => response.json())
    .then(({ count }) => (badge.textContent = count || ""))
    .catch(() => {});
}

// "/" goes to the page's search box.
document.addEventListener("keydown", (event) => {
  const box = document.querySelector("[data-shortcut]");
  const isTyping = event.target.closest("input, select, textarea");
  if (event.key === "/" && box && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    box.focus();
    box.setSelectionRange(box.value.length, box.value.length);
  }
});

for (const form of document.querySelectorAll("form[data-confirm]")) {
  form.addEventListener("submit", (event) => {
    if (!confirm(form.dataset.confirm)) event.preventDefault();
  });
}

// [data-suggest] offers completions of the last term, in the browser's own list, which keyboards and readers know.
for (const box of document.querySelectorAll("[data-suggest]")) {
  const list = Object.assign(document.createElement("datalist"), { id: "suggestions" });
  let timer;
  const suggest = async () => {
    const typed = box.value;
    const answer = await fetch(`${box.dataset.suggest}?${new URLSearchParams({ q: typed })}`, { redirect: "manual" });
    const queries = answer.ok ? (await answer.json()).queries : [];
    if (box.value === typed) list.replaceChildren(...queries.map((query) => new Option("", query)));
  };
  box.after(list);
  box.setAttribute("list", list.id);
  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(suggest, 120);
  });
}

// [data-zones] gets a button for the browser's own zone.
for (const list of document.querySelectorAll("[data-zones]")) {
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if (own === list.value || ![...list.options].some((option) => option.value === own)) continue;
  const button = Object.assign(document.createElement("button"), { className: "button", textContent: `Use this browser's: ${own}` });
  button.addEventListener("click", () => (list.value = own));
  list.form.querySelector(".actions").append(button);
}

// A page with [data-refresh] waits for somebody else. It reloads, unless its reader has typed, opened a form or selected text.
if (document.querySelector("[data-refresh]")) {
  const timer = setInterval(() => {
    if (!document.querySelector("details[open]") && getSelection().isCollapsed) location.reload();
  }, 10_000);
  document.addEventListener("input", () => clearInterval(timer));
}
