'use strict';
// Whether this thread's requests are protected. All copies of this package share the mark, so that
// a thread gets one layer of wrappers.

const MARK = Symbol.for('seed-redis-native.isProtected');

exports.isProtected = () => MARK in globalThis;
exports.markProtected = () => void Object.defineProperty(globalThis, MARK, { value: true });
