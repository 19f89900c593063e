// The workloads that show the memory of this package's bulk methods.
import { folderOf } from './builds.mjs';
import { measure } from './meter.mjs';
import { keysOf } from './values.mjs';

/**
 * @typedef {import('./workloads.mjs').Workload} Workload
 * @typedef {import('seed-redis-native').Client} Client
 */

const TTL = 600;
const MILLION = 1e6;
const FIFTH = MILLION / 5;

/**
 * Loaded late, or it would count against the floors too.
 * @type {(contestant: string) => Promise<Client>}
 */
const newClient = async (contestant) =>
  (await import(`${folderOf(contestant)}/index.js`)).createClient();

/**
 * @param {number} count
 * @param {(client: Client, items: Iterable<any>) => Promise<unknown>} send
 * @param {(key: string, value: unknown[]) => unknown} itemOf
 * @returns {Workload}
 */
const feeding = (count, send, itemOf) => ({
  bytes: 1000,
  keys: () => ['key:0', `key:${count - 1}`],
  async run(_, value, __, contestant) {
    function* items() {
      for (let at = 0; at < count; at += 1) yield itemOf(`key:${at}`, /** @type {[]} */ (value));
    }
    const client = await newClient(contestant);
    return measure(() => send(client, items()));
  },
});

/** @param {number} count */
const piping = (count) =>
  feeding(
    count,
    (client, commands) => client.pipe(commands),
    (key, value) => ['SET', key, JSON.stringify(value), 'EX', TTL],
  );

/** @param {number} count */
const restoring = (count) =>
  feeding(
    count,
    (client, rows) => client.restore(rows),
    (key, value) => ({ key, type: 'string', value: JSON.stringify(value) }),
  );

/** @param {number} count @returns {Workload} */
const dumping = (count) => ({
  bytes: 1000,
  preloaded: () => keysOf(count),
  keys: () => [],
  async run(_, __, ___, contestant) {
    const client = await newClient(contestant);
    return measure(async () => {
      let rows = 0;
      for await (const { last } of client.dump()) rows += Number(last !== false);
      if (rows !== count) throw new Error(`${rows} rows`);
    });
  },
});

/** @satisfies {Record<string, Workload>} */
export const largeJobs = {
  setMillion: feeding(
    MILLION,
    (client, entries) => client.setMany(entries),
    (key, value) => ({ key, value: [...value], ttl: TTL }),
  ),
  pipeFifth: piping(FIFTH),
  pipeMillion: piping(MILLION),
  dumpFifth: dumping(FIFTH),
  dumpMillion: dumping(MILLION),
  restoreFifth: restoring(FIFTH),
  restoreMillion: restoring(MILLION),
  getMillion: {
    bytes: 162,
    preloaded: () => keysOf(MILLION),
    keys: () => [],
    async run(_, __, ___, contestant) {
      const [client, keys] = [await newClient(contestant), keysOf(MILLION)];
      return measure(async () => {
        if (!(await client.getMany(keys)).every(Array.isArray)) throw new Error('misread');
      });
    },
  },
  /** The floor of that: the same keys and values, with no client. */
  holdMillion: {
    bytes: 162,
    keys: () => [],
    run(_, value) {
      const [json, keys] = [Buffer.from(JSON.stringify(value)).toString(), keysOf(MILLION)];
      return measure(() => keys.map(() => JSON.parse(json)));
    },
  },
};
