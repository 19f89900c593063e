// A seeder in worldmonitor's style. It retries nothing, and imports nothing of this package.
// usage: seeder.mjs [NAME]   With no name it also starts itself as a child, in another folder.
import { execFileSync } from 'node:child_process';
import { request } from 'node:https';
import { tmpdir } from 'node:os';
import { fileURLToPath } from 'node:url';

const { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } = process.env;
const headers = { Authorization: `Bearer ${token}`, 'Content-Type': 'application/json' };
const name = process.argv[2] ?? 'parent';

async function byFetch(path, body) {
  const init = { method: 'POST', headers, body: JSON.stringify(body) };
  const response = await fetch(url + path, { ...init, signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

const byRequest = (command) =>
  new Promise((resolve, reject) => {
    const sent = request(new URL(url), { method: 'POST', headers, timeout: 5000 }, (reply) => {
      let text = '';
      reply.on('data', (chunk) => (text += chunk)).on('error', reject);
      reply.on('end', () => (reply.statusCode === 200 ? resolve(text) : reject(new Error(text))));
    });
    sent.on('timeout', () => sent.destroy()).on('error', reject);
    sent.end(JSON.stringify(command));
  });

await byFetch('', ['SET', `${name}:state`, 'partial', 'EX', 600]);
await byRequest(['LPUSH', `${name}:alerts`, '{"type":"storm"}']);
await byFetch('/pipeline', [
  ['INCR', `${name}:runs`],
  ['EXPIRE', `${name}:runs`, 600],
]);
await byRequest(['SET', `${name}:state`, 'complete', 'EX', 600]);
if (name === 'parent') {
  execFileSync(process.execPath, [fileURLToPath(import.meta.url), 'child'], { cwd: tmpdir() });
}
