// <bar-chart chart="JSON">: stacked bars over time. They are plain elements, so the style sheet's theme colours them.
class BarChart extends HTMLElement {
  static observedAttributes = ["chart"];

  attributeChangedCallback() {
    const { series, bars, step, most, top } = JSON.parse(this.getAttribute("chart"));
    const add = (parent, kind, text = "") =>
      parent.appendChild(Object.assign(document.createElement("div"), { className: kind, textContent: text }));
    // A day's sums are those of a day in UTC.
    const day = { month: "short", day: "numeric", ...(step >= 86400 && { timeZone: "UTC" }) };
    const hour = { hour: "numeric", minute: "2-digit" };
    const named = (bar, form) => new Date(bar.at).toLocaleString([], form);

    this.replaceChildren();
    const head = add(this, "keys");
    add(head, "grow", top);
    if (series.length > 1) for (const name of series) add(head, "key", name).dataset.state = name;
    const plot = add(this, "plot");
    bars.forEach((bar, place) => {
      const column = add(plot, "bar");
      const tip = add(column, place < bars.length / 2 ? "tip" : "tip leftward");
      add(tip, "muted", named(bar, step >= 86400 ? day : { ...day, ...hour }));
      bar.values.forEach((value, index) => {
        if (!value) return;
        const piece = add(column, "piece");
        piece.style.height = `${(100 * value) / most}%`;
        piece.dataset.state = series.length > 1 ? series[index] : "running";
        add(tip, "", series.length > 1 ? `${bar.words[index]} ${series[index]}` : bar.words[index]);
      });
    });
    const axis = add(this, "axis");
    for (const place of [0, bars.length >> 1, bars.length - 1]) add(axis, "", named(bars[place], step > 3600 ? day : hour));
  }
}
customElements.define("bar-chart", BarChart);
