'use strict';
// `NODE_OPTIONS=--import=seed-redis-native/register` protects a program with no edit.

// This comes first, because `protectRequests` also makes `import` see the replaced `Worker`.
require('./lib/register/inheritance.js').passOnPreload(__filename);
require('./lib/register/protect.js').protectRequests();
