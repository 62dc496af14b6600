import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliCompressSync, constants, gzipSync } from 'node:zlib';
import { defineConfig, type Plugin } from 'vite';

/** Compresses the assets at build time, so that the server need not do it for each page load. */
const precompress: Plugin = {
  name: 'precompress',
  writeBundle({ dir = '' }, bundle) {
    for (const file of Object.values(bundle).filter(({ fileName }) => /\.(js|css)$/.test(fileName))) {
      const content = file.type === 'chunk' ? file.code : file.source;
      const path = join(dir, file.fileName);
      writeFileSync(`${path}.gz`, gzipSync(content));
      writeFileSync(
        `${path}.br`,
        brotliCompressSync(content, { params: { [constants.BROTLI_PARAM_QUALITY]: 9 } }),
      );
    }
  },
};

export default defineConfig({
  base: './',
  plugins: [precompress],
  build: {
    outDir: '../dist/web',
    emptyOutDir: true,
    // The content security policy allows no font in a data: URL.
    assetsInlineLimit: 0,
    // The bundle is not split, so that a tab can still open any page after the server is lost or upgraded.
    chunkSizeWarningLimit: 700,
    license: { fileName: 'assets/licenses.md' },
    // "use client" in libraries means nothing without server rendering.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
