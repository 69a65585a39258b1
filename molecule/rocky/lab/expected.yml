---
branch: "580"
kernel_modules: proprietary
cuda: "12.9"
cudnn: "9.10.2"
