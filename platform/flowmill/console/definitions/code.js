// The editor. Nothing that the server sends replaces text that has not been saved, unless the user asks for that.
import { Drafts } from "drafts";
import { Mirror } from "mirror";

const PAUSE = 300;
const PIECES = /[^]{1,100000}/gu;
const lines = (text) => text.replace(/\r\n?/g, "\n");
const same = (one, other) => lines(one.source) === lines(other.source) && lines(one.attachment) === lines(other.attachment);

export default {
  template: `
    <section class="card flush code">
      <header>
        <div v-if="attached" class="parts" role="group" aria-label="Text to show">
          <button v-for="each in ['Source', 'Attachment']" type="button" :aria-pressed="part === each" @click="part = each">{{ each }}</button>
        </div>
        <h2 v-else>Source</h2>
        <div class="grow muted small cut" role="status">{{ status }}</div>
        <q-btn v-if="dirty" class="quiet" unelevated no-caps label="Discard changes" @click="discard" />
        <q-btn v-if="!readOnly" class="primary" unelevated no-caps label="Save" title="Ctrl-S" :disable="!dirty && !isNew" @click="save" />
      </header>
      <div v-if="offered.length && !dirty" class="notice" role="alert">
        <div class="grow">This browser has an unsaved edit from <time-ago :at="offered[0].at" />.</div>
        <q-btn class="plain" unelevated no-caps label="Restore it" @click="restore" />
        <q-btn class="quiet" unelevated no-caps label="Delete it" @click="forget" />
      </div>
      <div v-if="dirty && base.stamp !== stored.stamp" class="notice" role="alert">
        The stored text has changed since this edit began. Saving shows both, and lets you choose.
      </div>
      <div ref="source" class="text" v-show="part === 'Source'"></div>
      <div ref="attachment" class="text" v-show="part === 'Attachment'"></div>
      <ul v-if="problems.length" class="problems" aria-label="Problems">
        <li v-for="problem in problems">
          <button type="button" :data-state="problem.severity" @click="go(problem.line, problem.column, partOf(problem))">
            <q-icon :name="problem.severity === 'error' ? 'o_error_outline' : 'o_warning_amber'" :aria-label="problem.severity" />
            <span class="muted">{{ problem.line ? "Line " + problem.line : "" }}</span>
            <span>{{ problem.cause }}<span v-if="problem.fix" class="muted">. Fix: {{ problem.fix }}</span></span>
          </button>
        </li>
      </ul>
    </section>`,
  props: { stored: Object, draftKey: String, isNew: Boolean, locked: Boolean, attached: String, line: Number },
  emits: ["piece", "check", "complete", "save", "discard"],
  data() {
    return { base: this.stored, dirty: false, isKept: true, saving: false, part: "Source", problems: [], offered: [] };
  },
  computed: {
    // A draft that was restored can always be worked on, if only to save it under another name.
    readOnly() {
      return this.locked && !this.dirty;
    },
    status() {
      if (this.saving) return "Saving…";
      if (this.dirty) return this.isKept ? "Unsaved changes" : "Unsaved changes, too large to keep as a draft";
      return this.readOnly ? "Read-only" : this.isNew ? "Not saved yet" : "Saved";
    },
  },
  watch: {
    "stored.stamp"() {
      if (!this.dirty || same(this.texts(), this.stored)) this.load(this.stored, this.stored);
    },
    readOnly: "lock",
    attached: "speak",
  },
  mounted() {
    Object.assign(this, { drafts: new Drafts(this.draftKey), waiting: new Map(), requests: 0 });
    const { changed, complete } = this;
    this.mirrors = {
      Source: new Mirror(this.$refs.source, "Source", this.stored.source, { changed, complete }),
      Attachment: new Mirror(this.$refs.attachment, "Attachment", this.stored.attachment, { changed }),
    };
    this.speak();
    this.lock();
    for (const draft of this.drafts.left()) {
      if (same(draft, this.stored)) this.drafts.drop(draft.slot);
      else this.offered.push(draft);
    }
    addEventListener("beforeunload", (event) => this.dirty && event.preventDefault());
    addEventListener("pagehide", () => this.dirty && this.keep());
    addEventListener("keydown", (event) => {
      if (event.key?.toLowerCase() !== "s" || event.shiftKey || event.altKey || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      this.save();
    });
    if (this.line) this.go(this.line);
    this.soon();
  },
  methods: {
    texts() {
      return { source: this.mirrors.Source.text, attachment: this.mirrors.Attachment.text };
    },
    // An attachment that is the stored one is not sent.
    toSend({ source, attachment }) {
      return { source, attachment: attachment === lines(this.stored.attachment) ? null : attachment };
    },
    speak() {
      this.mirrors.Source.speak("YAML");
      if (this.attached) this.mirrors.Attachment.speak(this.attached);
    },
    lock() {
      for (const mirror of Object.values(this.mirrors)) mirror.locked = this.readOnly;
    },
    load(texts, base) {
      this.base = base;
      this.mirrors.Source.text = texts.source;
      this.mirrors.Attachment.text = texts.attachment;
      this.changed();
    },
    changed() {
      this.dirty = !same(this.texts(), this.stored);
      if (this.dirty) this.keep();
      else {
        this.base = this.stored;
        this.drafts.drop();
      }
      this.soon();
    },
    keep() {
      this.isKept = this.drafts.keep({ ...this.texts(), base: { stamp: this.base.stamp } });
    },
    restore() {
      const draft = this.offered.shift();
      this.drafts.drop(draft.slot);
      this.load(draft, draft.base);
    },
    async forget() {
      if (await this.ask("discard", {})) this.drafts.drop(this.offered.shift().slot);
    },
    async discard() {
      if (await this.ask("discard", {})) this.load(this.stored, this.stored);
    },
    soon() {
      clearTimeout(this.timer);
      this.timer = setTimeout(this.check, PAUSE);
    },
    async check() {
      if (!window.did_handshake || !window.socket.connected) return this.soon();
      const texts = this.texts();
      const problems = await this.ask("check", { ...this.toSend(texts), judge: !this.readOnly });
      if (problems && same(texts, this.texts())) this.show(problems);
    },
    show(problems) {
      this.mirrors[this.part].followCursor();
      this.problems = problems;
      for (const [part, mirror] of Object.entries(this.mirrors))
        mirror.mark(problems.filter((each) => each.line && this.partOf(each) === part));
    },
    partOf(problem) {
      return this.attached && problem.file && problem.file !== "source" ? "Attachment" : "Source";
    },
    async go(line, column, part = "Source") {
      this.part = part;
      await this.$nextTick();
      this.mirrors[part].go(line ?? 1, column);
    },
    async complete(context) {
      if (!context.explicit && !context.matchBefore(/[\w.]|: |\(['"]/)) return null;
      const [before, after] = [context.state.sliceDoc(0, context.pos), context.state.sliceDoc(context.pos)];
      const found = await this.ask("complete", { before, after });
      return found && { from: context.pos - found.typed.length, options: found.options, validFor: /^[\w./-]*$/ };
    },
    async save() {
      if (this.saving || !(this.dirty || this.isNew)) return;
      if (!window.socket.connected) {
        const message = "Not saved: the server cannot be reached.";
        return void Quasar.Notify.create({ message, position: "bottom-right", classes: "bad" });
      }
      this.saving = true;
      const texts = this.texts();
      const result = await this.ask("save", { ...this.toSend(texts), stamp: this.base.stamp });
      this.saving = false;
      if (result?.problems) this.show(result.problems);
      else if (result?.theirs) this.load(result.theirs, result.theirs);
      else if (result?.saved) this.load(this.texts(), result.saved);
      else if (result?.moved) {
        this.dirty = !same(texts, this.texts());
        if (!this.dirty) this.drafts.drop();
        location.assign(window.path_prefix + result.moved);
      }
    },
    ask(request, fields) {
      const pieces = JSON.stringify(fields).match(PIECES);
      const number = ++this.requests;
      pieces.forEach((text, index) => this.$emit("piece", { index, text }));
      this.$emit(request, { number, pieces: pieces.length });
      return new Promise((resolve) => {
        const lost = () => this.answered(number, null);
        window.socket.once("disconnect", lost);
        this.waiting.set(number, (result) => (window.socket.off("disconnect", lost), resolve(result)));
      });
    },
    // The props that were sent before the answer are in place by the next tick.
    async answered(number, result) {
      await this.$nextTick();
      this.waiting.get(number)?.(result);
      this.waiting.delete(number);
    },
  },
};
