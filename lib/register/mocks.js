'use strict';
// Detects the mock libraries that sit below our wrappers. A mock must get the program's own request.

const GLOBAL_DISPATCHERS = [1, 2].map((version) =>
  Symbol.for(`undici.globalDispatcher.${version}`),
);

/** @param {any} [dispatcher] the request's own */
function isMockActive(dispatcher) {
  const globals = /** @type {any} */ (globalThis);
  const dispatchers = dispatcher ? [dispatcher] : GLOBAL_DISPATCHERS.map((name) => globals[name]);
  return (
    dispatchers.some((each) => each?.isMockActive) ||
    // msw and nock share a library. Its newer versions keep a registry, and its older ones symbols.
    globals['__MSW_INTERCEPTORS_REGISTRY']?.size > 0 ||
    Object.getOwnPropertySymbols(globals).some((name) => name.description?.endsWith('-interceptor'))
  );
}

module.exports = { isMockActive };
