// A slow link in front of a gateway. All its connections share the rate, in each direction.
import { once } from 'node:events';
import net from 'node:net';
import { Transform } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';

const PACKET_BYTES = 8192;

export async function startSlowLink(gateway, bytesASecond) {
  const sockets = new Set();
  function direction() {
    let freeAt = 0;
    async function transform(chunk, _encoding, done) {
      for (let at = 0; at < chunk.length && !this.destroyed; at += PACKET_BYTES) {
        const packet = chunk.subarray(at, at + PACKET_BYTES);
        // A little credit makes up for timers that fire late.
        freeAt = Math.max(freeAt, performance.now() - 20) + (1000 * packet.length) / bytesASecond;
        if (freeAt > performance.now()) await sleep(freeAt - performance.now());
        this.push(packet);
      }
      done();
    }
    return () => new Transform({ transform });
  }
  const [up, down] = [direction(), direction()];
  const server = net.createServer((client) => {
    const upstream = net.connect(gateway.port, '127.0.0.1');
    const parts = [client, up(), upstream, down()];
    client.pipe(parts[1]).pipe(upstream).pipe(parts[3]).pipe(client);
    for (const socket of [client, upstream]) {
      sockets.add(socket.setNoDelay());
      socket.on('error', () => parts.forEach((part) => part.destroy()));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    token: gateway.token,
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
