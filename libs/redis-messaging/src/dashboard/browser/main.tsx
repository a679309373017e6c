import { render } from 'preact';
import { App } from './app.js';
import { restoreTheme } from './theme.js';

restoreTheme();
render(<App />, document.body);
