// Only the browser knows the address at which it reached the server.
for (const node of document.querySelectorAll(".address")) node.textContent = new URL(".", location).href;
