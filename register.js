'use strict';
// `NODE_OPTIONS=--import=seed-redis-native/register` protects a program with no edit.

require('./lib/register/protect.js').protectRequests();
require('./lib/register/inheritance.js').passOnPreload(__filename);
