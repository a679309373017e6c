/** What the script has to know before its first call. */
export interface PageFlags {
  readonly readOnly: boolean;
  readonly hasOutbox: boolean;
}

/**
 * The document that the script fills. Its links are relative, so it works under any prefix or
 * proxy. `lastSegment` is what follows the last slash of its address, which a browser would drop.
 */
export function page(lastSegment: string, { readOnly, hasOutbox }: PageFlags): string {
  const folder = lastSegment.replace(/[^\w-]/g, (unsafe) => `&#${unsafe.charCodeAt(0)};`);
  const assets = `./${folder && `${folder}/`}assets`;
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>Redis Messaging</title>
    <link rel="icon" href="${assets}/icon.svg">
    <link rel="stylesheet" href="${assets}/app.css">
    <script defer src="${assets}/app.js" data-read-only="${readOnly}" data-outbox="${hasOutbox}"></script>
  </head>
  <body><noscript>The dashboard needs JavaScript.</noscript></body>
</html>
`;
}
