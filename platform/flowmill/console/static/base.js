// The theme is a cookie, so that the next page arrives in it.
function switchTheme() {
  const dark = !Quasar.Dark.isActive;
  Quasar.Dark.set(dark);
  document.cookie = `flowmill-theme=${dark ? "dark" : "light"}; path=/console; max-age=31536000; samesite=lax`;
}

// <time-ago at="2030-01-01T09:00:00Z">: relative within a day, and else the date. Its title has the exact time.
class TimeAgo extends HTMLElement {
  static observedAttributes = ["at"];
  static relative = new Intl.RelativeTimeFormat("en", { style: "short" });

  attributeChangedCallback() {
    this.show();
  }

  show() {
    const at = new Date(this.getAttribute("at") || NaN);
    if (isNaN(at)) return void (this.textContent = "");
    const seconds = (at - Date.now()) / 1000;
    const size = Math.abs(seconds);
    const [unit, length] = size < 60 ? ["second", 1] : size < 3600 ? ["minute", 60] : ["hour", 3600];
    this.title = at.toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
    if (size >= 86400) this.textContent = at.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    else if (seconds < 1 && size < 10) this.textContent = "just now";
    else this.textContent = TimeAgo.relative.format(Math.trunc(seconds / length), unit);
  }
}
customElements.define("time-ago", TimeAgo);
setInterval(() => document.querySelectorAll("time-ago").forEach((time) => time.show()), 5000);

// Back and Forward, among the addresses that a page gave itself.
addEventListener("popstate", () => emitEvent("stepped", Object.fromEntries(new URLSearchParams(location.search))));

// "/" goes to the page's search field.
addEventListener("keydown", (event) => {
  const field = document.querySelector("#main input[type=search]");
  if (event.key !== "/" || !field || event.target.closest("input, textarea, [contenteditable]")) return;
  event.preventDefault();
  field.focus();
});
