// CodeMirror, with our colours, marks for problems, and completion.
import * as CM from "nicegui-codemirror";

const setProblems = CM.StateEffect.define();
const problems = CM.StateField.define({
  create: () => CM.Decoration.none,
  update: (marks, change) => change.effects.find((each) => each.is(setProblems))?.value ?? marks.map(change.changes),
  provide: (field) => CM.EditorView.decorations.from(field),
});
const colours = CM.syntaxHighlighting({
  style: (tags) => tags.flatMap((tag) => tag.set.map((each) => `token-${each.name}`)).join(" "),
});

export class Mirror {
  constructor(parent, label, text, { changed, complete }) {
    this.language = new CM.Compartment();
    this.lock = new CM.Compartment();
    const completion = complete ? [{ autocomplete: complete }] : [];
    const extensions = [
      CM.basicSetup,
      CM.keymap.of([CM.indentWithTab]),
      CM.indentUnit.of("  "),
      CM.EditorState.languageData.of(() => completion),
      CM.EditorView.contentAttributes.of({ "aria-label": label }),
      CM.EditorView.updateListener.of((update) => update.docChanged && changed()),
      [colours, problems, this.language.of([]), this.lock.of([])],
    ];
    this.view = new CM.EditorView({ parent, doc: text, extensions });
  }

  get text() {
    return this.view.state.doc.toString();
  }

  set text(insert) {
    if (insert !== this.text) this.view.dispatch({ changes: { from: 0, to: this.view.state.doc.length, insert } });
  }

  set locked(locked) {
    this.view.dispatch({ effects: this.lock.reconfigure(CM.EditorState.readOnly.of(locked)) });
  }

  async speak(name) {
    const support = await CM.languages.find((each) => each.name === name).load();
    this.view.dispatch({ effects: this.language.reconfigure(support) });
  }

  mark(found) {
    const marks = found.flatMap(({ line, column, severity, cause, fix }) => {
      const [from, { from: start, to }] = [this.offset(line, column), this.line(line)];
      const attributes = { "data-problem": cause, title: fix ? `${cause}\nFix: ${fix}` : cause };
      const whole = CM.Decoration.line({ class: `has-${severity}`, attributes }).range(start);
      return from < to ? [whole, CM.Decoration.mark({ class: "at-fault" }).range(from, to)] : [whole];
    });
    this.view.dispatch({ effects: setProblems.of(CM.Decoration.set(marks, true)) });
  }

  // For when the editor is about to shrink: a cursor that is in sight stays so.
  followCursor() {
    const cursor = this.view.hasFocus && this.view.coordsAtPos(this.view.state.selection.main.head);
    const frame = this.view.scrollDOM.getBoundingClientRect();
    if (cursor && cursor.top >= frame.top && cursor.top < frame.bottom)
      requestAnimationFrame(() => this.view.dispatch({ scrollIntoView: true }));
  }

  go(line, column) {
    const anchor = this.offset(line, column);
    this.view.dispatch({ selection: { anchor }, effects: CM.EditorView.scrollIntoView(anchor, { y: "center" }) });
    this.view.focus();
  }

  line(number) {
    return this.view.state.doc.line(Math.min(Math.max(number, 1), this.view.state.doc.lines));
  }

  offset(number, column) {
    const line = this.line(number);
    return Math.min(line.from + (column ? column - 1 : line.text.search(/\S|$/)), line.to);
  }
}
