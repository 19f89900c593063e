'use strict';
// `--env-file`

const { readFileSync } = require('node:fs');
const util = require('node:util');

/**
 * Only the file chooses the database. Under Node's own rule the shell's variables would win, and a
 * restore could then write to the wrong database.
 * @param {string} file
 */
function loadEnvFile(file) {
  const variables = util.parseEnv(new TextDecoder().decode(readFileSync(file)));
  for (const name of Object.keys(process.env)) {
    if (/^(UPSTASH_REDIS_REST|KV_REST_API)_/.test(name)) delete process.env[name];
  }
  Object.assign(process.env, variables);
}

module.exports = { loadEnvFile };
