const slices = [...document.querySelectorAll("#viewer g")];
const slider = document.getElementById("slice");

function showSlice() {
  slices.forEach((slice, index) => slice.classList.toggle("current", index === slider.valueAsNumber));
  document.getElementById("level").textContent = slices[slider.valueAsNumber].dataset.z;
}

slider.value = slices.findIndex((slice) => slice.classList.contains("current"));
slider.addEventListener("input", showSlice);
document.getElementById("viewer").addEventListener("wheel", (event) => {
  event.preventDefault();
  slider.value = slider.valueAsNumber - Math.sign(event.deltaY);
  showSlice();
}, { passive: false });

for (const layer of ["regions", "saliency"]) {
  document.getElementById(layer)?.addEventListener("change", (event) => {
    document.getElementById("pictures").classList.toggle(`show-${layer}`, event.target.checked);
  });
}

document.getElementById("window").addEventListener("input", (event) => {
  const stage = document.getElementById("window-stage");
  const [floor, top] = [Number(stage.dataset.floor), event.target.valueAsNumber];
  for (const channel of stage.children) channel.setAttribute("slope", stage.dataset.span / (top - floor));
  document.getElementById("window-middle").textContent = (floor + top) / 2;
  document.getElementById("window-top").textContent = top;
});
