// For a text area. Shift+Enter starts a new line, and an input method keeps its own Enter.
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

// Quasar's copying also works over plain HTTP, where browsers have no clipboard API.
async function copyIssued() {
  await Quasar.copyToClipboard(document.querySelector(".issued").textContent);
  Quasar.Notify.create({ message: "Copied", position: "bottom-right" });
}
