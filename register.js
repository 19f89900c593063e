'use strict';
// `NODE_OPTIONS=--import=seed-redis-native/register` protects a program with no edit.

const { pathToFileURL } = require('node:url');

require('./lib/protect.js').protectRequests();

// Node resolves the name from each process's working directory, so a child that is started in
// another folder would not find this file.
const { NODE_OPTIONS } = process.env;
if (NODE_OPTIONS) {
  process.env.NODE_OPTIONS = NODE_OPTIONS.replace(
    /(?<=^|\s)(--import|--require|-r)(?:=|\s+)("?)seed-redis-native\/register\2(?=\s|$)/g,
    (_, flag) =>
      flag === '--import'
        ? `--import=${pathToFileURL(__filename)}`
        : `--require=${JSON.stringify(__filename)}`,
  );
}
