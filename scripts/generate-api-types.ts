// Writes the types of the HTTP API, against which the command line and the dashboard are compiled.
// openapi-typescript needs the JavaScript API that TypeScript 7 dropped. That is why package.json
// installs version 6 as `typescript`, and version 7, which provides `tsc`, as `@typescript/native`.
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import openapiTS, { astToString, COMMENT_HEADER } from 'openapi-typescript';
import { type AppOptions, buildApp } from '../src/http/app.js';

const OUTPUT = new URL('../api-types/generated.d.ts', import.meta.url);
/** The clients add this prefix themselves, and call nothing outside it. */
const PREFIX = '/api/v1';

// No request is served, so the routes need no database or other service.
const options = { http: createServer(), db: {}, adminTokens: [], trustedProxies: [] };
// oxlint-disable-next-line typescript/no-unsafe-type-assertion -- Declaring the routes reads no other option.
const app = await buildApp(options as unknown as AppOptions);
const document = app.swagger();

const paths = Object.entries(document.paths ?? {})
  .filter(([path]) => path.startsWith(PREFIX))
  .map(([path, operations]) => [path.slice(PREFIX.length), operations]);
const types = await openapiTS(JSON.stringify({ ...document, paths: Object.fromEntries(paths) }), {
  // A request may leave out a field that has a default.
  defaultNonNullable: false,
});
writeFileSync(OUTPUT, COMMENT_HEADER + astToString(types));
