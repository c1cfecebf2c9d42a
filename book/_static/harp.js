// Search cuts its excerpts from the whole page, so it would quote code that the page hides.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const toText = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll("details.hide, .cell_input, .onlyprint, .harp-label").forEach(part => part.remove());
    return toText(page.documentElement.outerHTML, anchor);
  };
});

// A table comes as cards, so that nothing is hidden without scripts. One that fits is a table again.
function fitTables() {
  for (const table of document.querySelectorAll("article table:has(.harp-label)")) {
    const box = table.parentElement;
    table.classList.remove("harp-cards");
    table.classList.toggle("harp-cards", box.scrollWidth > box.clientWidth + 1);
  }
}
let fittedWidth = innerWidth;
addEventListener("DOMContentLoaded", fitTables);
addEventListener("load", () => Promise.resolve(window.MathJax?.startup?.promise).then(fitTables));
addEventListener("toggle", fitTables, true); // a folded table has no width to measure
addEventListener("resize", () => {
  if (innerWidth !== fittedWidth) fitTables(); // a phone's height changes as it scrolls
  fittedWidth = innerWidth;
});
