// Search cuts its excerpts from the whole page, so it would quote code that the page hides.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const toText = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll("details.hide, .cell_input, .onlyprint").forEach(part => part.remove());
    return toText(page.documentElement.outerHTML, anchor);
  };
});
