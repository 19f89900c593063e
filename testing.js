'use strict';
// `seed-redis-native/testing`: a local Upstash that fails on demand. See testing.d.ts.

exports.startDatabase = require('./lib/testing/database.js').startDatabase;
