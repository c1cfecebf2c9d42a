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
// An open image is a step in the history, so that Back closes it and leaves the reader in place.
addEventListener("popstate", () => large.close());
large.addEventListener("close", () => history.state?.enlarged && history.back());

// Red, green, blue and opacity. A weak patch is faint as well as purple.
const colour = (share) => [190 + 65 * share, 230 * share, 200 * (1 - share), share && 70 + 150 * share];

function painted(values, top) {
  const canvas = element("canvas", { width: values[0].length, height: values.length });
  const bytes = Uint8ClampedArray.from(values.flat().flatMap((value) => colour(value / (top || 1))));
  canvas.getContext("2d").putImageData(new ImageData(bytes, canvas.width), 0, 0);
  return canvas;
}

// The switch between heat maps and plain pictures, and the scale of colours.
function legend(top, checked) {
  const scale = painted([Array.from({ length: 64 }, (_, step) => step)], 63);
  const toggle = element("label", {}, element("input", { type: "checkbox", checked }), " Heat maps");
  return element("p", { className: "legend" }, toggle, element("span", {}, "0", scale, `${top}`));
}

function picture(study, top) {
  const image = element("img", { loading: "lazy", src: `examples/${study.image}`, alt: `Study ${study.id}` });
  if (!study.heat) return image;
  const { size, box: [left, upper, right, lower], values } = study.heat;
  const [heat, frame] = [painted(values, top), element("span", { className: "mapped" })];
  const shares = { left, top: upper, width: right - left, height: lower - upper };
  for (const [name, share] of Object.entries(shares)) heat.style[name] = `${100 * share}%`;
  const [x0, y0, x1, y1] = study.heat.box.map((share) => `${100 * share}%`);
  const unseen = element("span", { className: "unseen" });
  unseen.style.clipPath = `polygon(evenodd, 0 0, 100% 0, 100% 100%, 0 100%, 0 0,
    ${x0} ${y0}, ${x1} ${y0}, ${x1} ${y1}, ${x0} ${y1}, ${x0} ${y0})`;
  [frame.style.width, frame.style.height] = size.map((side) => `${(100 * side) / Math.max(...size)}%`);
  frame.append(image, unseen, heat);
  return element("span", { className: "square" }, frame);
}

function example(study, top) {
  const activation = study.kind === "miss" ? "" : `(${Number(study.activation.toPrecision(3))}) `;
  const words = ` ${study.id} ${activation}${study.has_concept ? "✓" : "✗"}`;
  const item = element("li", {}, element("b", {}, study.kind), words);
  if (study.problem) item.prepend(element("i", {}, study.problem));
  if (!study.image) return item;
  function onclick() {
    const keys = study.heat ? [legend(top, item.closest(".atom").querySelector("input").checked)] : [];
    large.querySelector("div").replaceChildren(...keys, picture(study, top));
    large.querySelector("span").textContent = item.textContent;
    history.pushState({ enlarged: true }, "");
    large.showModal();
  }
  const ariaLabel = `Enlarge study ${study.id}`;
  item.prepend(element("button", { ariaLabel, onclick }, picture(study, top)));
  return item;
}

// Called by examples/examples.js, if that folder is beside the page.
async function showExamples(studies, notes) {
  await unpacked;
  const about = document.getElementById("about-examples");
  about.hidden = document.getElementById("privacy").hidden = false;
  about.after(...notes.map((note) => element("p", { className: "note" }, note)));
  for (const [atom, own] of Object.entries(studies)) {
    const maps = own.filter((study) => study.heat);
    const top = maps.flatMap((study) => study.heat.values.flat()).reduce((a, b) => Math.max(a, b), 0);
    if (maps.length) document.getElementById("about-heat").hidden = false;
    document.getElementById(`atom-${atom}`).append(
      element("p", {}, `Examples; ✓ has ${own[0].concept}, and ✗ has not.`),
      ...(maps.length ? [legend(top, true)] : []),
      element("ul", { className: "studies" }, ...own.map((study) => example(study, top))),
    );
  }
  backToAtom();
}
