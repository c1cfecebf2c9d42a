const table = document.getElementById("concepts");
const headings = [...table.tHead.rows[0].cells].filter((cell) => cell.querySelector("button"));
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

const large = document.getElementById("large");
document.addEventListener("click", (event) => {
  const button = event.target.closest(".studies button");
  if (!button) return;
  large.querySelector("use").setAttribute("href", button.querySelector("use").getAttribute("href"));
  large.querySelector("span").textContent = button.parentElement.textContent;
  large.showModal();
});

const atoms = document.querySelector("#atoms[data-packed]");
if (atoms) {
  const bytes = Uint8Array.from(atob(atoms.dataset.packed), (letter) => letter.charCodeAt(0));
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  new Response(text).text().then((views) => {
    atoms.insertAdjacentHTML("beforeend", views);
    delete atoms.dataset.packed;
    if (location.hash.startsWith("#atom-")) location.replace(location.hash);
  });
}
