// Lines of a log. Each is keyed, so that new ones leave the reader's place and selection alone.
export default {
  props: ["lines"],
  template: `
    <div class="log" role="log" aria-label="Log">
      <div v-for="line in lines" :key="line.key" class="log-line" :data-state="line.level">
        <time :datetime="line.time" :title="line.time">{{ clock(line.time) }}</time>
        <span class="log-level">{{ line.level }}</span>
        <a v-if="line.source" class="cut" :href="line.href" :title="line.source">{{ line.source }}</a>
        <span v-else></span>
        <span class="log-message">{{ line.message }}</span>
      </div>
    </div>`,
  methods: {
    clock(iso) {
      const at = new Date(iso);
      const isToday = at.toDateString() === new Date().toDateString();
      const time = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
      return at.toLocaleString([], { ...time, ...(isToday ? { fractionalSecondDigits: 3 } : { month: "short", day: "numeric" }) });
    },
  },
};
