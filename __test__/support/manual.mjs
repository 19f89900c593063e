import { readFileSync } from 'node:fs';

/** The JavaScript blocks under a heading, up to the next one. */
export function codeIn(page, heading) {
  const sections = readFileSync(new URL(`../../${page}`, import.meta.url), 'utf8').split(/^#+ /m);
  const section = sections.find((text) => text.startsWith(heading));
  return section.match(/(?<=^```js\n).*?(?=^```)/gms).join('\n');
}
