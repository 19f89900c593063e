// What the benchmark stores: lists of records, the same in every process.

const PLACES = ['Rotterdam', 'São Paulo', 'Singapore', 'Київ', 'Cape Town', 'Los Angeles'];
const BYTES_A_RECORD = 162;

/** A value whose JSON has about `bytes` bytes. @param {number} bytes */
export const valueOf = (bytes) =>
  Array.from({ length: Math.round(bytes / BYTES_A_RECORD) }, (_, at) => ({
    id: `event-${100_000 + at}`,
    place: PLACES[at % PLACES.length],
    title: `Port calls "above normal" for day ${at % 365}`,
    position: [((at * 7919) % 18_000) / 100, ((at * 104_729) % 9000) / 100],
    reportedAt: 1_790_000_000_000 + at * 60_000,
    confirmed: at % 3 === 0,
  }));

/** @param {number} count @param {string} [prefix] */
export const keysOf = (count, prefix = 'key') =>
  Array.from({ length: count }, (_, at) => `${prefix}:${at}`);
