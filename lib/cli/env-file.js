'use strict';
// `--env-file`

const { readFileSync } = require('node:fs');
const util = require('node:util');

/**
 * The file alone names the database. With Node's own rule the shell would win, and a restore could
 * then go to another database than the one that was asked for.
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
