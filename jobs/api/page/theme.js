// Follows the theme chosen in the admin, which keeps it in local storage, or else the system's.
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const chosen = localStorage.getItem("theme");
  const isDark = chosen === "dark" || (chosen !== "light" && systemIsDark.matches);
  document.documentElement.classList.toggle("dark-mode", isDark);
}

systemIsDark.addEventListener("change", applyTheme);
addEventListener("storage", applyTheme);
applyTheme();
