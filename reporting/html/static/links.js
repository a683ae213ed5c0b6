// Links within the page. They must not replace the fragment, which holds the view, yet Back has to return from them.

function followLink(link, target) {
  const from = { link: addressOf(link), top: scrollY };
  try {
    history.replaceState({ from }, "");
    history.pushState({}, "");
  } catch {
    // A mail preview's sandbox has no history.
  }
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  target.dispatchEvent(new Event("linked", { bubbles: true })); // a run's summary opens on this
  target.scrollIntoView({ block: target.matches(".run-summary") ? "nearest" : "start" });
  if (!target.hasAttribute("tabindex") && target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

function listenForLinks() {
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    const target = link && document.getElementById(link.hash.slice(1));
    if (!target) return;
    event.preventDefault();
    followLink(link, target);
  });
  // Back and Forward move within the page, and leave the view as it is.
  addEventListener("popstate", ({ state }) => {
    if (!state) return;
    view.save();
    if (!state.from) return;
    elementAt(state.from.link)?.focus({ preventScroll: true });
    scrollTo(0, state.from.top);
  });
  // The reader has typed or pasted another view.
  addEventListener("hashchange", () => !history.state && location.hash.includes("=") && location.reload());
}
