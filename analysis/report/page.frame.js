// MLflow shows the page in a sandboxed frame, which allows neither navigation nor downloads.
if (window.self !== window.top) {
  for (const link of document.querySelectorAll("a[download]")) link.remove();
  for (const link of document.querySelectorAll('a[href^="#"]')) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
    });
  }
}
