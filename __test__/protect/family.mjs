// Leaves its folder, and then has a child and four kinds of worker each send one INCR.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { fileURLToPath } from 'node:url';
import { isMainThread, Worker } from 'node:worker_threads';

function increment() {
  const { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } = process.env;
  return fetch(`${url}/incr/n`, { headers: { Authorization: `Bearer ${token}` } });
}

if (isMainThread && !process.send) {
  const file = fileURLToPath(import.meta.url);
  class OwnWorker extends Worker {}
  process.chdir(tmpdir());
  await once(fork(file), 'exit');
  await once(new Worker(file), 'exit');
  await once(new OwnWorker(file, { env: { ...process.env } }), 'exit');
  await once(new Worker(file, { execArgv: [] }), 'exit');
  await once(new Worker(`(${increment})()`, { eval: true }), 'exit');
} else {
  await increment();
}
