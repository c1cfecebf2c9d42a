const table = document.getElementById("concepts");
const headings = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies[0].rows];
const names = new Intl.Collator("en", { numeric: true });

headings.forEach((heading, column) => {
  heading.querySelector("button").addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compare = (a, b) => {
      if (column === 0) return sign * names.compare(a.textContent, b.textContent);
      const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value));
      // Undefined is neither best nor worst, so it goes last in both directions.
      return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);
    };
    table.tBodies[0].append(...[...rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
  });
});
