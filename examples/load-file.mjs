// Loads a file that has one JSON object on each line. Each goes to the key PREFIX + its `id`.
// usage: node examples/load-file.mjs FILE PREFIX [TTL_SECONDS]
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { createClient } from 'seed-redis-native';

const [file, prefix, ttl] = process.argv.slice(2);
if (prefix === undefined) {
  console.error('usage: node examples/load-file.mjs FILE PREFIX [TTL_SECONDS]');
  process.exit(2);
}

async function* entries() {
  let number = 0;
  for await (const line of createInterface({
    input: createReadStream(file),
    crlfDelay: Infinity,
  })) {
    number += 1;
    if (line.trim() !== '') yield entryOf(line.trim(), number);
  }
}

/** @param {string} line @param {number} number */
function entryOf(line, number) {
  try {
    const value = JSON.parse(line);
    if (!['string', 'number'].includes(typeof value?.id)) throw new Error('the record has no id');
    return { key: prefix + value.id, value, ttl };
  } catch (/** @type {any} */ error) {
    throw new Error(`${file}, line ${number}: ${error.message}`, { cause: error });
  }
}

try {
  const count = await createClient().setMany(entries(), {
    onProgress: ({ done }) => process.stderr.write(`\r${done} written`),
  });
  console.log(`\nLoaded ${count} records.`);
} catch (/** @type {any} */ error) {
  const cause = error.cause?.code ? ` (${error.cause.message})` : '';
  console.error(`\n${error.message}${cause}\nThe first ${error.resumeAt ?? 0} records are stored.`);
  process.exitCode = 1;
}
