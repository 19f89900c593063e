// An HTTP proxy with a login.
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';

/** Tunnels to loopback for the login `user:p@ss-s3cret`, and echoes any other. */
export async function startProxy(t) {
  const login = `Basic ${Buffer.from('user:p@ss-s3cret').toString('base64')}`;
  const targets = [];
  const server = http.createServer(({ headers }, response) => {
    const given = headers['proxy-authorization'];
    response.writeHead(407).end(`bad login ${given} ${Buffer.from(given.slice(6), 'base64')}`);
  });
  server.on('connect', ({ url, headers }, client) => {
    client.on('error', () => {});
    if (headers['proxy-authorization'] !== login) return client.end('HTTP/1.1 407 No\r\n\r\n');
    targets.push(url);
    const upstream = net.connect(url.split(':')[1], '127.0.0.1').on('error', () => {});
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    client.pipe(upstream).pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  return {
    targets,
    urlWith: (password) => `http://user:${password}@127.0.0.1:${server.address().port}`,
  };
}
