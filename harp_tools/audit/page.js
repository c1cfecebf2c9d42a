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

const atoms = document.querySelector("#atoms[data-packed]");
async function unpack() {
  const bytes = Uint8Array.from(atob(atoms.dataset.packed), (letter) => letter.charCodeAt(0));
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  atoms.insertAdjacentHTML("beforeend", await new Response(text).text());
  delete atoms.dataset.packed;
}
const unpacked = atoms ? unpack().then(backToAtom) : null;

// New content above the atom in the address would leave the reader somewhere else.
function backToAtom() {
  if (location.hash.startsWith("#atom-")) location.replace(location.hash);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const large = document.getElementById("large");
addEventListener("hashchange", () => large.close());

function example(study) {
  const activation = study.kind === "miss" ? "" : `(${Number(study.activation.toPrecision(3))}) `;
  const words = ` ${study.id} ${activation}${study.has_concept ? "✓" : "✗"}`;
  const item = element("li", {}, element("b", {}, study.kind), words);
  if (study.problem) item.prepend(element("i", {}, study.problem));
  if (!study.image) return item;
  const image = { loading: "lazy", src: `examples/${study.image}`, alt: `Study ${study.id}` };
  function onclick() {
    large.querySelector("div").replaceChildren(element("img", image));
    large.querySelector("span").textContent = item.textContent;
    large.showModal();
  }
  const ariaLabel = `Enlarge study ${study.id}`;
  item.prepend(element("button", { ariaLabel, onclick }, element("img", image)));
  return item;
}

// Called by examples/examples.js, if that folder is beside the page.
async function showExamples(studies, notes) {
  await unpacked;
  const about = document.getElementById("about-examples");
  about.hidden = document.getElementById("privacy").hidden = false;
  about.after(...notes.map((note) => element("p", { className: "note" }, note)));
  for (const [atom, own] of Object.entries(studies)) {
    document.getElementById(`atom-${atom}`).append(
      element("p", {}, `Examples; ✓ has ${own[0].concept}, and ✗ has not.`),
      element("ul", { className: "studies" }, ...own.map(example)),
    );
  }
  backToAtom();
}
