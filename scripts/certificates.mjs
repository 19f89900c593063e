// A throwaway certificate authority, made with the openssl command.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export function createAuthority() {
  const folder = mkdtempSync(join(tmpdir(), 'seed-redis-native-ca-'));
  process.once('exit', () => rmSync(folder, { recursive: true }));
  const certify = (/** @type {string} */ name, /** @type {string} */ more, subject = '') => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout ${name}.key`;
    const command = `req -x509 -days 2 -subj ${subject}/CN=${name} -out ${name}.pem ${key} ${more}`;
    execFileSync('openssl', command.split(' '), { cwd: folder, stdio: 'pipe' });
    const read = (/** @type {string} */ ending) => readFileSync(join(folder, name + ending));
    return { key: read('.key'), cert: read('.pem') };
  };
  certify('authority', '-addext keyUsage=keyCertSign');

  return {
    /** For `NODE_EXTRA_CA_CERTS`. */
    file: join(folder, 'authority.pem'),
    /**
     * Its own authority, as `openssl req -x509` makes it. `file` is for `NODE_EXTRA_CA_CERTS`.
     * @param {string} commonName
     * @param {string} [names]
     * @param {string} [subject] the parts before the common name
     */
    selfSigned(commonName, names, subject) {
      const more = names ? `-addext subjectAltName=${names}` : '-utf8';
      return { ...certify(commonName, more, subject), file: join(folder, `${commonName}.pem`) };
    },
    issue(names = 'IP:127.0.0.1,DNS:localhost') {
      const extensions = `-addext basicConstraints=CA:FALSE -addext subjectAltName=${names}`;
      return certify('server', `-CA authority.pem -CAkey authority.key ${extensions}`);
    },
  };
}
