// Draws what layout.py has placed. The graph is one stop for Tab, and the arrow keys move within it.
const TRAITS = {
  condition: ["o_help_outline", "runs on a condition"],
  loop: ["o_layers", "runs for each item"],
  repeat: ["o_loop", "repeats until a condition holds"],
  retry: ["o_replay", "is tried again"],
  jump: ["o_alt_route", "chooses what comes next"],
};
const MARGIN = 40;

export default {
  template: `
    <div class="graph" role="group" aria-label="Graph">
      <div class="graph-view" ref="view" @keydown="move" @wheel.ctrl.prevent="zoomBy($event.deltaY < 0 ? 1.1 : 1 / 1.1)">
        <div v-if="drawing" class="graph-sheet" :style="{ width: drawing.width + 'px', height: drawing.height + 'px', zoom }">
          <template v-for="box in drawing.boxes" :key="box.path ?? [box.x, box.y].join()">
            <div v-if="box.role" class="graph-region" :data-role="box.role" :style="place(box)">
              <div class="cut">{{ box.label }}</div>
            </div>
            <div v-else class="graph-node" :class="{ holds: box.holds, selected: box.path === selected }"
                 :data-path="box.path" :data-state="markOf(box)[0]" :style="place(box)">
              <button type="button" :tabindex="box.path === stop ? 0 : -1" :aria-pressed="box.path === selected"
                      :title="about(box)" :aria-label="about(box)" @focus="focused = box.path" @click="$emit('pick', box.path)">
                <b class="cut">{{ box.name }}</b>
                <span class="traits"><q-icon v-for="trait in box.traits" :name="traits[trait][0]" /></span>
                <span class="cut">{{ box.detail }}</span>
                <span class="caption cut">{{ markOf(box)[1] || markOf(box)[0] }}</span>
              </button>
            </div>
          </template>
          <svg aria-hidden="true">
            <marker :id="head" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="5" markerHeight="5" orient="auto">
              <path d="M0 0L6 3L0 6z" class="head" />
            </marker>
            <path v-for="arrow in drawing.arrows" :d="arrow.d" :class="arrow.kind"
                  :marker-end="arrow.kind === 'passing' ? null : 'url(#' + head + ')'" />
          </svg>
        </div>
      </div>
      <div class="graph-tools">
        <button v-for="[icon, label, act] in tools" type="button" :aria-label="label" :title="label" @click="act">
          <q-icon :name="icon" />
        </button>
      </div>
    </div>`,
  props: { drawing: Object, marks: Object, selected: String },
  emits: ["pick"],
  data: () => ({ chosen: null, room: 0, focused: null, traits: TRAITS, head: `head-${Math.random().toString(36).slice(2)}` }),
  computed: {
    zoom() {
      return this.chosen ?? Math.min(1, Math.max(0.7, (this.room - MARGIN) / this.drawing.width));
    },
    stop() {
      const paths = this.drawing.boxes.filter((box) => !box.role).map((box) => box.path);
      return [this.focused, this.selected].find((path) => paths.includes(path)) ?? paths[0];
    },
    tools() {
      return [
        ["o_add", "Zoom in", () => this.zoomBy(1.25)],
        ["o_remove", "Zoom out", () => this.zoomBy(0.8)],
        ["o_fit_screen", "Fit the whole graph", this.fit],
      ];
    },
  },
  watch: {
    selected: { handler: "reveal", flush: "post" },
    "drawing.width": { handler: "centre", flush: "post" },
  },
  mounted() {
    this.observer = new ResizeObserver(() => {
      const wasHidden = !this.room;
      this.room = this.$el.clientWidth;
      if (wasHidden) this.$nextTick(this.centre);
    });
    this.observer.observe(this.$el);
  },
  unmounted() {
    this.observer.disconnect();
  },
  methods: {
    place: (box) => ({ left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px`, height: `${box.height}px` }),
    markOf(box) {
      return Object.hasOwn(this.marks, box.path) ? this.marks[box.path] : [];
    },
    about(box) {
      const parts = [box.name, box.detail, ...box.traits.map((trait) => TRAITS[trait][1]), ...this.markOf(box)];
      return parts.filter(Boolean).join(", ");
    },
    zoomBy(factor) {
      if (!this.drawing) return;
      const view = this.$refs.view;
      const [before, x, y] = [this.zoom, view.scrollLeft + view.clientWidth / 2, view.scrollTop + view.clientHeight / 2];
      this.chosen = Math.min(2, Math.max(0.1, before * factor));
      const grown = this.chosen / before;
      this.$nextTick(() => view.scrollTo(x * grown - view.clientWidth / 2, y * grown - view.clientHeight / 2));
    },
    fit() {
      if (!this.drawing) return;
      const { width, height } = this.drawing;
      this.zoomBy(Math.min(1, (this.room - MARGIN) / width, (this.$el.clientHeight - MARGIN) / height) / this.zoom);
    },
    centre() {
      const view = this.$refs.view;
      view.scrollLeft = (view.scrollWidth - view.clientWidth) / 2;
      this.reveal();
    },
    // Only the graph scrolls, never the page.
    reveal() {
      const view = this.$refs.view;
      const node = view.querySelector(".selected > button")?.getBoundingClientRect();
      if (!node) return;
      const frame = view.getBoundingClientRect();
      const beyond = (start, end) => Math.min(0, node[start] - frame[start] - 20) || Math.max(0, node[end] - frame[end] + 20);
      view.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
    },
    move(event) {
      const nodes = [...this.$refs.view.querySelectorAll("button")];
      const at = nodes.indexOf(event.target);
      const places = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: nodes.length - 1 };
      if (!(event.key in places) || event.altKey || event.metaKey) return; // with those, an arrow is Back or Forward
      event.preventDefault();
      nodes[places[event.key]]?.focus();
    },
  },
};
