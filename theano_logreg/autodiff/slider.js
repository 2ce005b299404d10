// Give each trace on the page a slider over its frames, which were all made in advance.
for (const trace of document.querySelectorAll(".theano-logreg-trace:not([data-ready])")) {
  const data = trace.querySelector("script");
  if (!data) continue; // an untrusted output, which keeps its still
  trace.dataset.ready = "";
  const [pieces, frames] = JSON.parse(data.textContent);
  const add = (tag, settings) => bar.appendChild(Object.assign(document.createElement(tag), settings));
  const show = (step) => {
    slider.value = step;
    const svg = frames[slider.value - 1].map((i) => pieces[i]).join("");
    trace.querySelector("img").src = "data:image/svg+xml," + encodeURIComponent(svg);
  };
  const bar = document.createElement("div");
  bar.style.cssText = "display:flex;gap:6px;max-width:760px;margin-bottom:4px";
  add("button", { textContent: "Back", onclick: () => show(+slider.value - 1) });
  add("button", { textContent: "Next", onclick: () => show(+slider.value + 1) });
  const slider = add("input", { type: "range", min: 1, max: frames.length, ariaLabel: "step" });
  slider.style.flex = 1;
  slider.value = frames.length;
  slider.oninput = () => show(slider.value);
  trace.prepend(bar);
}
