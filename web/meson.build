# A module comes after those that it imports.
page_source = custom_target('page', output: 'page.c',
  input: ['index.html', 'style.css', 'dom.js', 'words.js', 'api.js', 'colours.js', 'queues.js',
    'history.js', 'nodes.js', 'work.js', 'main.js'],
  command: [find_program('python3'), files('../scripts/lib/embed_page.py'), '@OUTPUT@', '@INPUT@'])
