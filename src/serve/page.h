/* page.h - the files of web/ as one document, made by scripts/lib/embed_page.py. */
#pragma once

extern const char page_html[];
/* The Content-Security-Policy that allows its own script and style, and nothing else. */
extern const char page_policy[];
