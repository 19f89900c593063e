// The least that a write can cost: the same request on one TLS socket, with its reply left unread.
import { once } from 'node:events';
import { connect } from 'node:tls';

/** @returns {Promise<Pick<import('./contestants/client.mjs').Client, 'write'>>} */
export async function connectBare() {
  const { hostname, host, port } = new URL(process.env.UPSTASH_REDIS_REST_URL ?? '');
  const socket = connect(Number(port), hostname).setNoDelay();
  await once(socket, 'secureConnect');
  const head =
    `POST / HTTP/1.1\r\nHost: ${host}\r\nContent-Type: application/json\r\n` +
    `Authorization: Bearer ${process.env.UPSTASH_REDIS_REST_TOKEN}\r\n`;
  /** @type {(reply: unknown) => void} */
  let onReply;
  socket.on('data', (reply) => onReply(reply));
  return {
    write(key, data, ttl) {
      const body = JSON.stringify(['SET', key, JSON.stringify(data), 'EX', ttl]);
      socket.write(`${head}Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
      return new Promise((resolve) => (onReply = resolve));
    },
  };
}
