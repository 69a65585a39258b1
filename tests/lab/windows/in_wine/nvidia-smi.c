#include <stdio.h>

int main(void)
{
    FILE *file = fopen("C:/lab/smi.xml", "r");
    for (int letter; (letter = fgetc(file)) != EOF;)
        putchar(letter);
    return 0;
}
