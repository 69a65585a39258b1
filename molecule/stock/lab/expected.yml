---
branch: "580"
kernel_modules: open
cuda: "13.0"
cudnn: "9"
