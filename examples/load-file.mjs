// Loads a file that has one JSON object on each line. Each goes to the key PREFIX + its `id`.
// usage: node examples/load-file.mjs FILE PREFIX [TTL_SECONDS]
import { createReadStream } from 'node:fs';
import { createClient } from 'seed-redis-native';

const [file, prefix, ttl] = process.argv.slice(2);
if (prefix === undefined) {
  console.error('usage: node examples/load-file.mjs FILE PREFIX [TTL_SECONDS]');
  process.exit(2);
}

/** `readline` would also end a line at U+2028, and would garble what is not UTF-8. */
async function* lines() {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  let rest = '';
  for await (const chunk of createReadStream(file)) {
    const [first, ...later] = decoder.decode(chunk, { stream: true }).split('\n');
    const whole = [rest + first, ...later];
    rest = whole.pop() ?? '';
    yield* whole;
  }
  yield rest + decoder.decode();
}

/** `JSON.parse` rounds a long number, so such an id is read again with every number in quotes. @param {string} line */
function idOf(line) {
  const id = JSON.parse(line)?.id;
  if (typeof id === 'string' || Number.isSafeInteger(id)) return id;
  if (typeof id !== 'number') throw new Error('the record has no id');
  const quote = (/** @type {string} */ token) => (token[0] === '"' ? token : `"${token}"`);
  return JSON.parse(line.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g, quote)).id;
}

async function* entries() {
  let number = 0;
  for await (const line of lines()) {
    number += 1;
    if (line.trim() !== '') yield entryOf(line.trim(), number);
  }
}

/** @param {string} line @param {number} number */
function entryOf(line, number) {
  try {
    return { key: prefix + idOf(line), value: line, ttl };
  } catch (/** @type {any} */ error) {
    throw new Error(`${file}, line ${number}: ${error.message}`, { cause: error });
  }
}

try {
  // With this setting a string is stored as it is, so each record stays as it was written.
  const count = await createClient({ values: 'upstash' }).setMany(entries(), {
    onProgress: ({ done }) => process.stderr.write(`\r${done} written`),
  });
  console.log(`\nLoaded ${count} records.`);
} catch (/** @type {any} */ error) {
  const cause = error.cause?.code ? ` (${error.cause.message})` : '';
  console.error(`\n${error.message}${cause}\nThe first ${error.resumeAt ?? 0} records are stored.`);
  process.exitCode = 1;
}
