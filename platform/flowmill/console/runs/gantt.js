// Rows with bars on one axis of time. A bar that has no end grows by itself, so waiting costs the server nothing.
export default {
  props: ["rows", "selected", "title", "now"],
  emits: ["pick"],
  data: () => ({ passed: 0 }),
  template: `
    <div class="gantt" role="group" :aria-label="title">
      <div class="gantt-row gantt-axis" aria-hidden="true">
        <span>{{ title }}</span>
        <span class="gantt-ticks"><span v-for="part in [0, 0.5, 1]">{{ part ? length(span * part) : 0 }}</span></span>
        <span>Took</span>
      </div>
      <button v-for="row in rows" :key="row.path" type="button" class="gantt-row" :data-state="row.state"
          :aria-pressed="row.path === selected" :aria-label="row.path + ', ' + row.state" :title="row.cause || row.path"
          @click="$emit('pick', row.path)" @keydown.down.prevent="move($event, 'next')" @keydown.up.prevent="move($event, 'previous')">
        <span class="gantt-name" :style="{ paddingLeft: row.depth * 14 + 'px' }">
          <q-icon :name="icon(row.state)" /><span class="cut">{{ row.name }}</span><small class="cut">{{ row.note }}</small>
        </span>
        <span class="gantt-track"><span class="gantt-bar" :style="bar(row)"></span></span>
        <span>{{ length(end(row) - row.start) }}</span>
      </button>
    </div>`,
  computed: {
    first() { return Math.min(...this.rows.map((row) => row.start)); },
    span() { return Math.max(0.001, ...this.rows.map((row) => this.end(row) - this.first)); },
  },
  watch: { now() { [this.heard, this.passed] = [Date.now(), 0]; } },
  mounted() {
    this.heard = Date.now(); // the browser's clock may be wrong, so it only measures the time since the server's
    this.timer = setInterval(() => (this.passed = (Date.now() - this.heard) / 1000), 500);
  },
  unmounted() { clearInterval(this.timer); },
  methods: {
    end(row) { return row.end ?? Math.max(row.start, this.now + this.passed); },
    bar(row) {
      const [from, to] = [row.start, this.end(row)].map((time) => (100 * (time - this.first)) / this.span);
      return { left: `min(${from}%, 100% - 3px)`, width: `${to - from}%` };
    },
    length(seconds) {
      if (seconds < 1) return seconds < 0.001 ? "<1 ms" : `${Math.round(seconds * 1000)} ms`;
      if (seconds < 60) return `${seconds.toFixed(1)} s`;
      const minutes = Math.floor(seconds / 60);
      return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
    },
    icon(state) {
      const icons = { success: "check_circle", failed: "error", warning: "warning_amber", retrying: "replay", running: "pending", paused: "pause_circle", skipped: "redo" };
      return `o_${icons[state] ?? "block"}`;
    },
    move(event, way) { event.currentTarget[`${way}ElementSibling`]?.focus(); },
  },
};
