// Another build of this package, such as the last release, from the folder that `--build` names.
export const { connect } = await import(
  `${process.env.OTHER_BUILD}/bench/contestants/seed-redis-native.mjs`
);
