// Unsaved text, in the browser's storage. Each open page has a slot of its own, so two tabs never overwrite each other.
export class Drafts {
  constructor(key) {
    this.prefix = `flowmill-draft ${key} `;
    this.slot = this.prefix + Math.random().toString(36).slice(2);
  }

  // Gives whether there was room for it.
  keep(draft) {
    try {
      localStorage.setItem(this.slot, JSON.stringify({ ...draft, at: new Date().toISOString() }));
      return true;
    } catch {
      return false;
    }
  }

  drop(slot = this.slot) {
    localStorage.removeItem(slot);
  }

  // Those of other pages, newest first.
  left() {
    return Object.keys(localStorage)
      .filter((slot) => slot.startsWith(this.prefix) && slot !== this.slot)
      .map((slot) => ({ ...JSON.parse(localStorage.getItem(slot)), slot }))
      .sort((one, other) => other.at.localeCompare(one.at));
  }
}
