/** What the script has to know before its first call. */
export interface PageFlags {
  readonly readOnly: boolean;
  readonly hasOutbox: boolean;
  readonly searchesText: boolean;
}

/**
 * The document that the script fills. Its links are only a query, so they lead back to the page's
 * own address, whatever a proxy has mapped that to, and with or without a last slash.
 */
export function page({ readOnly, hasOutbox, searchesText }: PageFlags): string {
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>Redis Messaging</title>
    <link rel="icon" href="?asset=icon.svg">
    <link rel="stylesheet" href="?asset=app.css">
    <script defer src="?asset=app.js" data-read-only="${readOnly}" data-outbox="${hasOutbox}" data-searches-text="${searchesText}"></script>
  </head>
  <body><noscript>The dashboard needs JavaScript.</noscript></body>
</html>
`;
}
