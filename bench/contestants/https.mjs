// The least that JavaScript can do: `node:https` with keep-alive, and no retry or timeout.
import { Agent, request } from 'node:https';
import { helpersOver } from './client.mjs';

/** @returns {import('./client.mjs').Client} */
export function connect() {
  const options = {
    method: 'POST',
    agent: new Agent({ keepAlive: true }),
    headers: {
      Authorization: `Bearer ${process.env.UPSTASH_REDIS_REST_TOKEN}`,
      'Content-Type': 'application/json',
    },
  };
  /** @param {string} path @param {unknown[]} body */
  async function post(path, body) {
    /** @type {import('node:http').IncomingMessage} */
    const response = await new Promise((resolve, reject) => {
      request(process.env.UPSTASH_REDIS_REST_URL + path, options, resolve)
        .on('error', reject)
        .end(JSON.stringify(body));
    });
    const text = Buffer.concat(await response.toArray()).toString();
    if (response.statusCode !== 200) throw new Error(`HTTP ${response.statusCode}`);
    return JSON.parse(text);
  }
  return {
    ...helpersOver((command) => post('', command)),
    read: async (key) => JSON.parse((await post('', ['GET', key])).result),
    writeMany: (entries) =>
      post(
        '/pipeline',
        entries.map(({ key, data, ttl }) => ['SET', key, JSON.stringify(data), 'EX', ttl]),
      ),
  };
}
