"""One HTML file that opens offline: its blocks, its charts and its template."""
